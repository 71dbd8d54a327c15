//! The memory of the test's own process.

/// The most that it has had resident, in MB.
pub fn peak_mb() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("the peak memory is read as Linux gives it");
    let kb = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    kb.unwrap().parse::<u64>().unwrap() / 1024
}
