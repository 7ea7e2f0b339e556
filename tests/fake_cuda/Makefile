# Builds the simulated driver. With its folder on LD_LIBRARY_PATH, the GPU tests run without a GPU.
ROOT := ../..
FOLDER := $(ROOT)/build/fake_cuda

$(FOLDER)/libcuda.so: $(wildcard *.cpp *.h $(ROOT)/kernels/*)
	mkdir -p $(FOLDER)
	$(CXX) -std=gnu++17 -O1 -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 -fno-strict-aliasing -ffp-contract=off \
	  -Wall -Wno-unknown-pragmas -Wno-sign-compare -Wno-parentheses -fsanitize=alignment -fsanitize-undefined-trap-on-error *.cpp -o $@
