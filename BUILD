# The libraries live in the packages below; //osc is the one to depend on.
