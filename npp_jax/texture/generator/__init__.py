"""The texture generator of Scraping Textures (Li et al., 2022), trained on a single image.

The grouper assigns N superpixels to K groups and gives each group a latent code. The decoder
renders textures from the codes. Positions and frequencies are in (row, column) order.
"""
