// How every workload is timed. A sample is the mean time of one round in a batch, in seconds.
#ifndef TESTS_BENCH_TIMING_H
#define TESTS_BENCH_TIMING_H

#include <functional>
#include <vector>

using Samples = std::vector<double>;

constexpr int sample_count = 3;

double now();

// batch runs that many rounds and returns the seconds that count. Batches grow until one lasts
// long enough to time; that is also the warm-up.
Samples sample_batches(const std::function<double(size_t rounds)> &batch);

template <typename Round, typename Finish> Samples sample_rounds(Round round, Finish finish)
{
    return sample_batches([&](size_t rounds) {
        const double start = now();
        for (size_t i = 0; i < rounds; i++)
            round();
        finish();
        return now() - start;
    });
}

template <typename Round> Samples sample_rounds(Round round)
{
    return sample_rounds(round, [] {});
}

// Each thread runs body: it sets itself up, calls loop(round) once, and cleans up. loop calls round
// until the samples are taken. when_ready runs once all threads have reached loop and before any
// round. A sample is the elapsed time over the rounds of all threads together.
using Loop = std::function<void(const std::function<void()> &round)>;
Samples sample_threads(int count, const std::function<void(const Loop &loop)> &body,
                       const std::function<void()> &when_ready);

#endif
