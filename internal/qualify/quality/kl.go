package quality

// KL is the divergence of one position's prediction from the baseline's, in nats.
func KL(baseLogits, logits []float32) float64 { return predict(baseLogits).divergence(predict(logits)) }
