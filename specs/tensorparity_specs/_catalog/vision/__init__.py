"""The layers of vision models. Images are [N, C, H, W], and pairs such as `stride` give the height first."""
