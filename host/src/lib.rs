pub mod devcluster;
