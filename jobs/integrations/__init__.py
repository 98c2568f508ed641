"""Bridges to other task frameworks."""
