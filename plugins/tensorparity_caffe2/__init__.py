"""The specs on Caffe2."""
