cuda -g -G "$src"/{add.cu,sub.cu,main.cc} -o textures
cuda_for sm_120 -g -G "$src"/{add.cu,sub.cu,main.cc} -o textures_sm120
