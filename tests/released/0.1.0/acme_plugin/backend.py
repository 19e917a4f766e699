def cube(x):
    return {"y": x * x * x}


def gradients(function, arguments, wrt, cotangents):
    return {"x": 2 * arguments["x"] * cotangents["y"]}
