"""From a jaxpr to C++."""
