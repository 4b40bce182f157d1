"""Image operations that are independent of any pattern: filters, masks and resampling."""
