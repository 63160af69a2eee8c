format = 1

feature "add_norm" {
  rule "cpu_dense" {
    devices = ["cpu"]
    models  = ["dense"]
    enabled = true
    status  = "untested"
  }
}
