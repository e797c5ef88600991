"""The networks and preprocessing that agents are made of."""
