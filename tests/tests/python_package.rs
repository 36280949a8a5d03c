//! Runs the Python package's own tests, which are in `python/tests`.

use end_to_end::{repository, with_package};

/// pytest fails if it finds no test.
fn pytest(file: &str) {
    let mut pytest = with_package();
    pytest
        .args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider"])
        .arg(repository("python/tests").join(file));
    let output = pytest.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

macro_rules! files {
    ($($name:ident),+) => {
        $(
            #[test]
            fn $name() {
                pytest(concat!("test_", stringify!($name), ".py"));
            }
        )+

        #[test]
        fn every_file_of_tests_is_run() {
            let files = std::fs::read_dir(repository("python/tests")).unwrap().map(|entry| entry.unwrap().file_name());
            let tests = files.filter(|name| name.to_string_lossy().starts_with("test_"));
            assert_eq!(tests.count(), [$(stringify!($name)),+].len());
        }
    };
}

files!(batch_episodes, batch_evaluation, examples, failures, policy, quantize, report, training, variation);
