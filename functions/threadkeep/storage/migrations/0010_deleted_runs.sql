ALTER TABLE threadkeep.runs
    ADD deleted boolean NOT NULL DEFAULT false;     -- hidden from clients. Its key, approvals and calls still need the row
