"""Pretrained text and image encoders. Their libraries are needed only to run one."""
