from tensorparity.testing import conformance

test_case = conformance("numpy-lstm", specs=["plain_lstm"])
