format = 1

feature "fuse_qkv" {
  rule "avx2_cpu_llama_dense_tq4" {
    devices  = ["avx2"]
    backends = ["cpu"]
    models   = ["tq4"]
    when     = model.architecture == "llama" && model.experts == 0
    enabled  = true
    status   = "untested"
    evidence = {
      verdict = "exact", revision = 1, date = "2026-12-30", family = "avx2", backend = "cpu", model_type = "tq4"
      device  = "AMD EPYC, 1 thread", driver = "go1.26.8 linux/amd64"
      model   = "model.gguf", model_sha256 = "631ada0e72cf9434af7d4fd8c3f499c783ad0533558a793b0c28e533882a2362"
      command = "jacquard qualify -m model.gguf -t 1 -d 128 fuse_qkv"
      result  = "bit for bit at 174 positions; decode +0.0% (-0.7% to +0.7%), prefill -1.3% (-3.1% to +1.8%), 38 to 37 MiB"
      figures = { decode_ratio = 1, prefill_ratio = 0.9873 }
    }
  }
}

feature "exact_prefill_batch" {
  rule "avx2_cpu_llama_dense_tq4" {
    devices  = ["avx2"]
    backends = ["cpu"]
    models   = ["tq4"]
    when     = model.architecture == "llama" && model.experts == 0
    enabled  = true
    status   = "verified"
    params   = { width = 4096 }
    evidence = {
      verdict = "faster", revision = 1, date = "2026-12-30", family = "avx2", backend = "cpu", model_type = "tq4"
      device  = "AMD EPYC, 1 thread", driver = "go1.26.8 linux/amd64"
      model   = "model.gguf", model_sha256 = "631ada0e72cf9434af7d4fd8c3f499c783ad0533558a793b0c28e533882a2362"
      command = "jacquard qualify -m model.gguf -t 1 -d 128 exact_prefill_batch"
      result  = "bit for bit at 174 positions; decode +0.4% (-0.4% to +0.9%), prefill +97% (+74% to +547%), 40 to 38 MiB"
      figures = { decode_ratio = 1.004, prefill_ratio = 1.966 }
    }
  }
}

feature "tq4_mmq" {
  rule "avx2_cpu_llama_dense_tq4_f16_f16" {
    devices  = ["avx2"]
    backends = ["cpu"]
    models   = ["tq4"]
    when     = model.architecture == "llama" && run.cache_type_k == "f16" && run.cache_type_v == "f16" && model.experts == 0
    enabled  = true
    status   = "verified"
    evidence = {
      verdict = "faster", revision = 1, date = "2026-12-30", family = "avx2", backend = "cpu", model_type = "tq4"
      device  = "AMD EPYC, 1 thread", driver = "go1.26.8 linux/amd64"
      model   = "model.gguf", model_sha256 = "631ada0e72cf9434af7d4fd8c3f499c783ad0533558a793b0c28e533882a2362"
      command = "jacquard qualify -m model.gguf -t 1 -d 128 tq4_mmq"
      result  = "KL 0.00054, same top token 96.5%, perplexity -0.2%, no needle found either way; decode +0.1% (-0.8% to +1.0%), prefill +5.5% (+1.7% to +12%), 38 to 38 MiB"
      figures = { decode_ratio = 1.001, kl_divergence = 0.000542, prefill_ratio = 1.055 }
    }
  }
}
