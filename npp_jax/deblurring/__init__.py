"""Estimation and removal of spatially varying defocus blur in a periodic pattern."""
