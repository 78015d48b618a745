gcc -g -pthread "$src/job.c" -o job -ldl
