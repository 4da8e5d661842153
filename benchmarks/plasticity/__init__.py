"""Five published networks with plastic synapses, each in jaxdelay and in Brian2."""
