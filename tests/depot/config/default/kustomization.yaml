namespace: depot-system
namePrefix: depot-
resources: [../crd, ../rbac, ../manager, ../webhook]
