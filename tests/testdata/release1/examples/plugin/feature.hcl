# With no rule, the feature is off until a switch or an overlay turns it on.
feature "add_norm" {
  summary     = "Normalise the residual in the pass that adds to it"
  disable_env = "ADD_NORM_DISABLE"
}
