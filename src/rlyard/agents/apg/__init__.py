"""Analytic policy gradients: a policy trained by backpropagation through the simulator."""
