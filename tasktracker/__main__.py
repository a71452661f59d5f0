import gc

if __name__ == "__main__":
    gc.disable()  # imports make no garbage worth the time
    from tasktracker.launcher import main

    main()
