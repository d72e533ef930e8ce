"""Pretrained text and image encoders. The `encoders` extra is needed only to run one."""
