//! Checks the event pool under every interleaving that loom can find.

use loom::cell::UnsafeCell;
use loom::sync::atomic;
use loom::thread;

#[allow(dead_code, reason = "the library uses the rest")]
#[path = "../src/base/pool.rs"]
mod pool;

/// Stands for a native event. loom fails the test if a reset is not ordered after every earlier use.
struct Native(UnsafeCell<u32>);

// SAFETY: that accesses never race is what is being checked, by loom's cell.
unsafe impl Sync for Native {}

impl Native {
    fn reset(&self, generation: u32) {
        // SAFETY: see above.
        self.0.with_mut(|value| unsafe { *value = generation });
    }

    fn query(&self) -> u32 {
        // SAFETY: see above.
        self.0.with(|value| unsafe { *value })
    }
}

fn pool_of(size: usize) -> pool::Pool<Native> {
    let mut pool = pool::Pool::default();
    pool.grow((0..size).map(|_| Native(UnsafeCell::new(0))).collect()).unwrap();
    pool
}

#[test]
fn an_event_is_reused_only_after_its_last_holder_has_let_go() {
    loom::model(|| {
        let mut pool = pool_of(1);
        let lease = pool.take().unwrap();
        lease.reset(1);
        let holders = [lease.clone(), lease].map(|lease| thread::spawn(move || assert_eq!(lease.clone().query(), 1)));
        if let Some(again) = pool.take() {
            again.reset(2);
        }
        holders.into_iter().for_each(|holder| holder.join().unwrap());
        let again = pool.take();
        assert!(again.is_some() && pool.take().is_none());
    });
}

#[test]
fn no_event_is_lost_when_releases_race_with_takes() {
    loom::model(|| {
        let mut pool = pool_of(3);
        let releases = [(); 2].map(|()| pool.take().unwrap()).map(|lease| thread::spawn(move || drop(lease)));
        let mut taken: Vec<_> = (0..2).filter_map(|_| pool.take()).collect();
        releases.into_iter().for_each(|release| release.join().unwrap());
        taken.extend(std::iter::from_fn(|| pool.take()));
        (0..).zip(&taken).for_each(|(index, lease)| lease.reset(index));
        assert_eq!((taken.iter().map(|lease| lease.query()).collect::<Vec<_>>(), pool.len()), (vec![0, 1, 2], 3));
    });
}
