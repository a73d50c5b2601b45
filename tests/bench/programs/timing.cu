#include "timing.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <future>
#include <thread>

using namespace std::chrono_literals;

double now()
{
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(elapsed).count();
}

Samples sample_batches(const std::function<double(size_t)> &batch)
{
    const double shortest_batch = 0.002;
    size_t rounds = 1;
    batch(rounds); // the first round may load code or grow a pool
    for (;; rounds *= 2) {
        const double start = now();
        batch(rounds);
        if (now() - start >= shortest_batch)
            break;
    }
    Samples samples;
    while (samples.size() < sample_count)
        samples.push_back(batch(rounds) / rounds);
    return samples;
}

namespace
{

// Each counter has cache lines of its own, or the counting would be what is measured.
struct alignas(128) Counter {
    std::atomic<uint64_t> rounds{0};
};

struct Crew {
    explicit Crew(int count) : counters(count)
    {
    }

    // Stops the threads before the futures wait for them.
    ~Crew()
    {
        stopped = true;
    }

    void loop(Counter &counter, const std::function<void()> &round)
    {
        ready++;
        while (!started && !stopped)
            std::this_thread::sleep_for(200us);
        for (uint64_t done = 1; !stopped.load(std::memory_order_relaxed); done++) {
            round();
            counter.rounds.store(done, std::memory_order_relaxed);
        }
    }

    uint64_t rounds() const
    {
        uint64_t sum = 0;
        for (const Counter &counter : counters)
            sum += counter.rounds;
        return sum;
    }

    double sample() const
    {
        const uint64_t before = rounds();
        const double start = now();
        uint64_t done;
        do
            std::this_thread::sleep_for(12ms);
        while ((done = rounds() - before) == 0 && !stopped);
        return (now() - start) / done;
    }

    std::vector<Counter> counters;
    std::atomic<int> ready{0};
    std::atomic<bool> started{false}, stopped{false};
    std::vector<std::future<void>> threads;
};

} // namespace

Samples sample_threads(int count, const std::function<void(const Loop &)> &body,
                       const std::function<void()> &when_ready)
{
    Crew crew(count);
    const auto work = [&](Counter *counter) {
        try {
            body([&](const std::function<void()> &round) { crew.loop(*counter, round); });
        } catch (...) {
            crew.stopped = true;
            throw;
        }
    };
    for (Counter &counter : crew.counters)
        crew.threads.push_back(std::async(std::launch::async, work, &counter));
    while (crew.ready < count && !crew.stopped)
        std::this_thread::sleep_for(200us);
    when_ready();
    crew.started = true;
    crew.sample(); // warm-up
    Samples samples;
    while (samples.size() < sample_count)
        samples.push_back(crew.sample());
    crew.stopped = true;
    for (std::future<void> &thread : crew.threads)
        thread.get();
    return samples;
}
