//! Outside a component, the backend is whatever a test put on this thread.

use std::cell::RefCell;
use std::rc::Rc;

use super::Backend;

thread_local! {
    pub static CURRENT: RefCell<Option<Rc<dyn Backend>>> = const { RefCell::new(None) };
}

pub fn backend() -> Rc<dyn Backend> {
    let current = CURRENT.with_borrow(Clone::clone);
    current.expect("outside the Pintle host, a plugin needs a pintle_sdk::testing::TestCluster")
}
