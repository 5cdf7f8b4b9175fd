package wrapper

// changeCluster follows a run whose Kubernetes or Helm provider had no settings.
func (r *run) changeCluster(first *attempt) *attempt { return r.stop(first, nil) }
