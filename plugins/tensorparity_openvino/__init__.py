"""OpenVINO's models, on its CPU plugin."""
