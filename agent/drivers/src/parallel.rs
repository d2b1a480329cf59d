//! Asks several hosts at once.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Maps `work` over `items` on a few threads. Each takes the next item when it is free, so one that hangs holds up no other.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
    let worker = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<(usize, R)> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a survey does not panic")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_item_that_hangs_holds_up_no_other() {
        let (done, heard) = mpsc::channel();
        let heard = Mutex::new(heard);
        // The first item ends only after all seven others have.
        let work = |&item: &u32| match item {
            0 => (0..7).map(|_| heard.lock().unwrap().recv_timeout(Duration::from_secs(20)).unwrap()).sum(),
            _ => done.send(item).map(|()| item).unwrap(),
        };
        assert_eq!(in_parallel(&[0, 1, 2, 3, 4, 5, 6, 7], 2, work), [28, 1, 2, 3, 4, 5, 6, 7]);
    }
}
