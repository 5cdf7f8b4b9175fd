package tfstate

const ScanChunk, ScanOverlap = scanChunk, scanOverlap
