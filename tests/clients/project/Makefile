test: test_reverse
	./test_reverse

test_reverse: test_reverse.cu reverse.cu mirror.cu
	nvcc -rdc=true -gencode arch=compute_80,code=sm_80 $^ -o $@
