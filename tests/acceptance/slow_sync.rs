//! A library that growth.py preloads. It notes each sync in the file `TALLY`, and delays it by `DELAY_MS`.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    fs::File,
    io::Write,
    thread,
    time::Duration,
};

const RTLD_NEXT: *mut c_void = usize::MAX as _;

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> extern "C" fn(c_int) -> c_int;
}

fn slowly(name: &CStr, file: c_int) -> c_int {
    let mut tally = File::options().append(true).open(env!("TALLY")).expect("the tally is there");
    tally.write_all(b".").expect("the tally can be written");
    thread::sleep(Duration::from_millis(env!("DELAY_MS").parse().expect("the delay is a number")));
    // SAFETY: libc has each of these names, with this signature.
    unsafe { dlsym(RTLD_NEXT, name.as_ptr())(file) }
}

#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    slowly(c"fsync", file)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(file: c_int) -> c_int {
    slowly(c"fdatasync", file)
}

#[unsafe(no_mangle)]
extern "C" fn syncfs(file: c_int) -> c_int {
    slowly(c"syncfs", file)
}
