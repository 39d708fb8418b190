"""The engine that turns flows into incidents, and the models that it scores with."""
