"""Each feature through each interface that users call, beside the peer that they would pick."""
