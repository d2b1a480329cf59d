//! What the library has room for: any number of VMs or, with the feature `small`, none.

#[cfg(not(feature = "small"))]
pub(crate) use self::full::*;
#[cfg(feature = "small")]
pub(crate) use self::small::*;

#[cfg(not(feature = "small"))]
mod full {
    use plimsoll_core::link::Entry;

    pub(crate) const MOST_VMS: usize = crate::PLIMSOLL_MAX_VMS;
    pub(crate) const ROWS: usize = plimsoll_core::sampler::USUAL_ROWS;
    pub(crate) type Table = &'static mut [Entry];

    /// # Safety
    /// `first` must be aligned, with room for `vms` entries that nothing else touches.
    pub(crate) unsafe fn table(first: *mut Entry, vms: usize) -> Table {
        // SAFETY: the caller vouches for the memory, and each entry is written before it is borrowed.
        unsafe {
            // Hidden from the optimiser, which would spend flash on unrolling it.
            (0..vms).for_each(|index| first.add(core::hint::black_box(index)).write(Entry::VACANT));
            core::slice::from_raw_parts_mut(first, vms)
        }
    }
}

#[cfg(feature = "small")]
mod small {
    use plimsoll_core::link::Entry;

    pub(crate) const MOST_VMS: usize = 0;
    pub(crate) const ROWS: usize = plimsoll_core::sampler::MAX_STEPS;
    /// An array, so that the compiler knows that it is empty, and leaves out the code for VMs.
    pub(crate) type Table = [Entry; 0];

    /// # Safety
    /// Always safe: it only matches the full library's.
    pub(crate) unsafe fn table(_: *mut Entry, _: usize) -> Table {
        []
    }
}
