# llama-cpp-python forces this on, and never loads that library. It would more than double the build's time.
set(LLAMA_BUILD_COMMON OFF)
