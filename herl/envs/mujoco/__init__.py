"""The direct back end, which steps MuJoCo itself."""
