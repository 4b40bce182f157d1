"""Detection and segmentation of the objects that occlude a periodic pattern."""
