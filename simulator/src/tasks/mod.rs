//! The registry of research tasks. No other file outside their own folders names them.
//!
//! To add one, write its folder, implement `Family` for its options, and list those in [`TaskOptions`].

pub mod babyai;
pub mod chemistry;
pub mod overcooked;

use serde::{Deserialize, Serialize};

use crate::family::Family;

/// The options of every research task. A policy file stores those that are set as one flat object, in this order.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct TaskOptions {
    #[serde(flatten)]
    pub overcooked: overcooked::Options,
    #[serde(flatten)]
    pub babyai: babyai::Options,
    #[serde(flatten)]
    pub chemistry: chemistry::Options,
}

impl TaskOptions {
    pub(crate) fn families(&mut self) -> [&mut dyn Family; 3] {
        [&mut self.overcooked, &mut self.babyai, &mut self.chemistry]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_keep_the_keys_and_the_order_that_policy_files_have() {
        let stored = concat!(
            r#"{"rules":"old","encoding":"grid","layout":{"name":"a","rows":["X"],"recipes":[]},"#,
            r#""protocol":{"n":64,"len_message":8,"num_symbols":8,"no_comm":false,"informed_sender":false,"#,
            r#""archimedean":false,"conventional":false},"role":"sender","#,
            r#""origin":{"name":"a","seed":18446744073709551615,"frames":2,"language":"0f"},"#,
            r#""world":{"graph":"chain","mode":"iid","objects":5,"colours":5,"seed":1,"is_shuffled":false}}"#
        );
        for text in [stored, "{}"] {
            assert_eq!(
                serde_json::to_string(&serde_json::from_str::<TaskOptions>(text).unwrap()).unwrap(),
                text
            );
        }
        assert!(serde_json::from_str::<TaskOptions>(r#"{"rules":"newest"}"#).is_err());
    }
}
