"""How an MLP's prior and posterior are trained. No result of training is trusted."""
