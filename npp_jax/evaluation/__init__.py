"""The paper's image quality metrics and test protocols."""
