name: tfmend
description: Makes `terraform` run tfmend for the rest of the job, on a Linux or macOS runner.
inputs:
  archive:
    description: The URL of a tfmend .tar.gz for this runner. Without one, tfmend is built with the runner's Go.
    required: false
  sha256:
    description: The archive's SHA-256 checksum, which an archive must have.
    required: false
runs:
  using: composite
  steps:
    - name: Install tfmend
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
      run: '"$GITHUB_ACTION_PATH/scripts/action"'
