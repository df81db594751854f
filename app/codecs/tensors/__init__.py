"""The tensors of the Open Inference Protocol, as KServe, Triton and MLServer send them."""
