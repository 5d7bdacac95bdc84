"""The information of any choice among the measurements that an experiment could make, for a search to compare."""
