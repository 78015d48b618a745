// OpenMP target regions for GCC's nvptx back end. The argument names the case to run.
#include <omp.h>
#include <string.h>

#define CASE(name) static int name(void)
enum { N = 600 };
static int in[N], out[N];

CASE(parallel_loop) {
    int on_host = 1;
#pragma omp target teams distribute parallel for num_teams(2) map(to : in) map(from : out, on_host)
    for (int i = 0; i < N; i++) {
        out[i] = 2 * in[i];
        if (i == 0) on_host = omp_is_initial_device();
    }
    return !on_host && out[N - 1] == 2 * (N - 1);
}

CASE(reduction_in_lanes) {
    int sum = 0;
#pragma omp target teams distribute parallel for simd num_teams(2) reduction(+ : sum) map(to : in) map(from : out)
    for (int i = 0; i < N; i++) {
        out[i] = in[i];
        sum += in[i];
    }
    return sum == N * (N - 1) / 2;
}

CASE(barriers_and_critical_sections) {
    int counts[3] = {0};
#pragma omp target parallel num_threads(4) map(counts, out)
    {
        out[omp_get_thread_num()] = 1;
#pragma omp barrier
#pragma omp critical
        counts[0] += out[3 - omp_get_thread_num()];
#pragma omp atomic
        counts[1]++;
#pragma omp single
        counts[2]++;
    }
    return counts[0] == 4 && counts[1] == 4 && counts[2] == 1;
}

CASE(flags_and_tasks) {
    int flag = 0, seen = 0;
#pragma omp target parallel num_threads(3) map(flag, seen, out)
    {
        if (omp_get_thread_num() == 0) {
            out[0] = 7;
#pragma omp atomic write seq_cst
            flag = 1;
        } else if (omp_get_thread_num() == 1) {
            for (int is_set = 0; !is_set;) {
#pragma omp atomic read seq_cst
                is_set = flag;
            }
            seen = out[0];
        }
#pragma omp for schedule(dynamic)
        for (int i = 1; i < 20; i++) out[i] = i;
#pragma omp single
        for (int i = 1; i < 20; i++) {
#pragma omp task
            out[i] *= 2;
        }
    }
    return seen == 7 && out[19] == 38;
}

CASE(sum_without_reduction) {
#pragma omp target teams distribute parallel for num_teams(2) map(in, out)
    for (int i = 0; i < N; i++) {
        out[0] += in[i]; // @sum_without_reduction: race
    }
    return 1;
}

CASE(dependent_lanes) {
#pragma omp target simd map(in)
    for (int i = 0; i < N - 1; i++) {
        in[i + 1] = 3 * in[i]; // @dependent_lanes: race
    }
    return 1;
}

int main(int argc, char **argv) {
    for (int i = 0; i < N; i++) in[i] = i;
#define RUN(name) if (argc > 1 && !strcmp(argv[1], #name)) return name() ? 0 : 3;
    RUN(parallel_loop)
    RUN(reduction_in_lanes)
    RUN(barriers_and_critical_sections)
    RUN(flags_and_tasks)
    RUN(sum_without_reduction)
    RUN(dependent_lanes)
    return 2;
}
