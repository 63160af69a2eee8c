evidence "zen3_2026-12-31" {
  verdict      = "faster"
  result       = "bit for bit at 64 positions; copying at 128 +180% (+162% to +199%), writing at 128 +1.0% (-0.1% to +2.1%); A/A control over 36 processes: copying at 128 -2.3% (-7.1% to +2.8%), writing at 128 -0.3% (-1.5% to +0.9%); 175 to 177 MiB"
  figures      = { copying_control = 0.977, copying_ratio = 2.802, depth = 1152, processes = 36, writing_control = 0.9969, writing_ratio = 1.01 }
  date         = "2026-12-31"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "zen3"
  arch         = "avx2"
  backend      = "cpu"
  model        = "SmolLM2-135M-Instruct.Q4_1.gguf"
  model_sha256 = "b179c9523d0e6a0f98a330c7562b682750a6f8c8c15e5bc70ea373728110db53"
  model_type   = "dense"
  command      = "jacquard qualify -m SmolLM2-135M-Instruct.Q4_1.gguf spec_lookup"
}
