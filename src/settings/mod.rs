//! Every setting, from where it is given to the parts of a service that it configures.
//!
//! | file | job |
//! |---|---|
//! | `values`, with `registry`, `rules`, `security`, `sign_in` and `tokens` | each setting, its default and its help |
//! | `arguments` | flags and `EVENTWAIT_*` variables |
//! | `file` | the TOML file |
//! | `loading` | which of those wins |
//! | `embedded` | those that apply to `dev` |
//! | `build`, with `collector` | the service that the settings describe |

mod arguments;
mod build;
mod collector;
mod embedded;
mod error;
mod file;
mod loading;
mod parsers;
mod registry;
mod rules;
mod secrets;
mod security;
mod sign_in;
mod tls;
mod tokens;
mod values;

pub use arguments::without_stray_word;
pub use embedded::embedded_flags;
pub use error::SettingsError;
pub use rules::RuleSettings;
pub use secrets::secret;
pub use values::{LogFormat, Settings};
