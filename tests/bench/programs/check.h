// A failed call ends the measurement with an exception that names it.
#ifndef TESTS_BENCH_CHECK_H
#define TESTS_BENCH_CHECK_H

#include <stdexcept>
#include <string>

// For any call whose status is zero on success.
#define CHECK(call)                                                                              \
    do {                                                                                         \
        if (const int status_ = (call))                                                          \
            throw std::runtime_error(std::string(#call " returned ") + std::to_string(status_)); \
    } while (0)

#endif
