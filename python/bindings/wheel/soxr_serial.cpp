// Stands in for OpenMP in the wheel's libsoxr, which would otherwise bring a second runtime into the process.
// We resample one channel at a time under a mutex, so a team of one and locks that do nothing are enough.
extern "C" {
void serial_parallel(void (*body)(void*), void* data) { body(data); }
int serial_threads() { return 1; }
int serial_thread() { return 0; }
void serial_nothing() {}
}

// None of these versions is a default one, so dlsym in openmp.cpp cannot find them.
asm(".symver serial_parallel, GOMP_parallel@GOMP_4.0");
asm(".symver serial_threads, omp_get_num_threads@OMP_1.0");
asm(".symver serial_thread, omp_get_thread_num@OMP_1.0");
asm(".symver serial_nothing, omp_init_lock@OMP_3.0");
asm(".symver serial_nothing, omp_destroy_lock@OMP_3.0");
asm(".symver serial_nothing, omp_set_lock@OMP_3.0");
asm(".symver serial_nothing, omp_unset_lock@OMP_3.0");
