"""Pretrained text and image encoders. Only running one needs the `encoders` extra."""
